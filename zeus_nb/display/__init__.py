"""Values as HTML, text and charts."""
