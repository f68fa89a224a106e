from tests.cli.conftest import net

__all__ = ["net"]
