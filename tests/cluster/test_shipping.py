import subprocess
import sys

from mclsearch.cluster.shipping import packed
from trainables import code

FILES = {
    "lab/__init__.py": "from lab import registry",
    "lab/registry.py": "",
    "lab/nets/small.py": "import numpy, trainables.errors\ndef make():\n    import layers\n    return layers.WIDTH",
    "layers.py": "WIDTH = 7",
    "lab/unused.py": "",
    "lab/nets/private.csv": "",
}


def test_all_that_a_network_imports_travels_and_nothing_else(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "home" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "home")
    code.forget()
    code.load("lab.nets.small:make")
    away = tmp_path / "away"
    assert packed(code.user_files(), away) == [str(away / "lab"), str(away / "layers.py")]
    assert {str(file.relative_to(away)) for file in away.rglob("*.*")} == set(list(FILES)[:4])
    script = "from lab.nets.small import make; print(make())"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=away, text=True) == "7\n"
