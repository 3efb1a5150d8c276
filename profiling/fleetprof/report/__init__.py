"""What people and other tools read: terminal, HTML and exports."""
