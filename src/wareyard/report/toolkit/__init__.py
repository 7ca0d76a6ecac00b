"""What every page is built from: blocks, charts, tables and text."""
