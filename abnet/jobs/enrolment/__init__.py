"""From a frozen design to rows of the assignment table: traffic, layers, pins and new users."""
