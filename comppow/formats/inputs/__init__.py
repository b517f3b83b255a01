"""Files that users write for comppow: racks, networks and loop nests."""
