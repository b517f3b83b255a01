"""A user's command: launching it, reading its output, and counting its steps. Start at `launch`."""
