"""Tables: reading files, taking frames in and out, and turning columns into coordinates."""
