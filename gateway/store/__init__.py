"""Where runs are kept: the interface, the log as a node holds it, and the implementations."""
