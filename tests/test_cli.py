import subprocess
import sys

from ferlib.cli import main


def test_the_command_line_starts_without_the_slow_imports():
    code = "import sys, ferlib.cli; print({'torch', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_unknown_download_lists_the_known_ones(tmp_path, capsys):
    assert main(["download", "kdef", "--to", str(tmp_path)]) == 1
    assert "fer2013, ferplus, london" in capsys.readouterr().err
