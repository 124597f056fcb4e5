import sys
from importlib import import_module

from linproj_pipe.utils.startup import defer_imports


def test_only_imports_in_the_named_packages_are_deferred(tmp_path, monkeypatch):
    for name in ("deferred", "eager", "later"):
        (tmp_path / f"{name}_importer.py").write_text(f"import {name}_target\n")
        (tmp_path / f"{name}_target.py").write_text("VALUE = 1\n")
    monkeypatch.syspath_prepend(tmp_path)

    with defer_imports("deferred_importer", "later_importer"):
        module = import_module("deferred_importer")
        import_module("eager_importer")
    import_module("later_importer")

    assert {"eager_target", "later_target"} <= sys.modules.keys()
    assert "deferred_target" not in sys.modules
    assert module.deferred_target.VALUE == 1
    assert sys.get_lazy_imports_filter() is None
