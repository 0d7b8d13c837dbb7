"""The one place where a value reaches for its view."""


class Shown:
    """A value that displays itself: as HTML in a notebook, and as plain text elsewhere."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, object]:
        from zeus_nb.display import bundle

        return bundle(self)

    def __str__(self) -> str:
        from zeus_nb.display import plain_text

        return plain_text(self)
