"""How a result shows: as text in a terminal, and as tables in a notebook."""

from abc import ABC, abstractmethod
from html import escape

from czsl.report.tables import formats
from czsl.report.tables.table import Table


class Shown(ABC):
    @abstractmethod
    def parts(self) -> list[Table | str]: ...

    def __repr__(self) -> str:
        return "\n\n".join(part if isinstance(part, str) else formats.text(part) for part in self.parts())

    def _repr_html_(self) -> str:
        paragraph = '<p style="white-space: pre-wrap">{}</p>'
        return "".join(
            paragraph.format(escape(part)) if isinstance(part, str) else formats.html(part) for part in self.parts()
        )
