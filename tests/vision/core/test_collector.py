"""Commands pause the garbage collector while they import, and leave it as they found it."""

import gc

import pytest

from vision.core.process import import_without_collecting


def test_the_collector_rests_during_the_import_and_works_in_the_block(tmp_path, monkeypatch):
    (tmp_path / "notes_the_collector.py").write_text("import gc\nwas_enabled = gc.isenabled()\n")
    monkeypatch.syspath_prepend(tmp_path)
    with import_without_collecting("notes_the_collector") as module:
        assert (module.was_enabled, gc.isenabled(), gc.get_freeze_count() > 0) == (False, True, True)
    assert (gc.isenabled(), gc.get_freeze_count()) == (True, 0)


def test_a_failed_import_resumes_the_collector():
    with pytest.raises(ModuleNotFoundError), import_without_collecting("vision.no_such_module"):
        pass
    assert gc.isenabled()
