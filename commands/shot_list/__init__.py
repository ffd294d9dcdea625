"""Reading a shot list, and keeping its results."""
