"""Tables and figures. A report is made from stored results alone, and trains nothing."""
