"""Everything that differs between vendors."""
