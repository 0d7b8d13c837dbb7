"""Magics, completion and the typeahead widget."""
