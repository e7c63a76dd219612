"""Tables, figures, the report and other programs' file formats."""
