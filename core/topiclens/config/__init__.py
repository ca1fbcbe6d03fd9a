"""What the user asked for: settings, the plan and run files."""
