"""From the sources to a frozen design: its inputs, the plan's advice, and what is then fixed."""
