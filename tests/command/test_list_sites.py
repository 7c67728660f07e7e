"""prof list, on the functions and static probes of files and processes."""
import json
import subprocess

import pytest

from harness import prof, run

SOURCE = r"""
#include <unistd.h>
namespace shop {
int lookup(int) { return 1; }
int add(int, int) { return 2; }
int add(long) { return 3; }
}
int main() {
  asm("1: nop; .pushsection .note.stapsdt, \"\", %note; .balign 4; .long 8, 3f - 2f, 3; .asciz \"stapsdt\";"
      "2: .quad 1b, 0, 0; .asciz \"shop\", \"sale__done\", \"\"; 3: .balign 4; .popsection");
  char byte = 'x';
  return write(1, &byte, 1) + read(0, &byte, 1);
}
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("sites") / "shop"
    run("g++", "-x", "c++", "-o", path, "-", input=SOURCE)
    return path


def listed(*arguments):
    return json.loads(prof("list", "--json", *arguments).stdout)


def test_a_file_has_functions_and_static_probes(shop):
    assert listed(shop, "SHOP:") == [
        {"name": f"uprobe:_ZN4shop3addEii@{shop}", "kind": "uprobe", "alias": f"uprobe:shop::add(int, int)@{shop}"},
        {"name": f"uprobe:_ZN4shop3addEl@{shop}", "kind": "uprobe", "alias": f"uprobe:shop::add(long)@{shop}"},
        {"name": f"uprobe:shop::lookup@{shop}", "kind": "uprobe"},
        {"name": f"usdt:shop:sale__done@{shop}", "kind": "usdt"},
    ]
    assert prof("list", shop, "usdt", "--raw-dump").stdout == f"usdt:shop:sale__done@{shop}\n"


def test_a_process_has_its_libraries_too(shop):
    with subprocess.Popen([shop], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        names = [event["name"] for event in listed("-p", process.pid, "uprobe", "shop::l*", "uslee?")]
    assert names == ["uprobe:shop::lookup@shop", "uprobe:usleep@libc.so.6"]


def test_what_is_no_program_is_refused(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n")
    assert "not a program or a shared library" in prof("list", tmp_path / "script", status=1).stderr
    assert "absent" in prof("list", tmp_path / "absent", status=1).stderr
