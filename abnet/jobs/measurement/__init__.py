"""From a stored experiment to what an analysis needs: its period, subjects and health checks."""
