"""The settings are in setup.cfg. This drops a compiled dependency where it has no wheel and no marker can say so."""

import configparser
import platform
import re
import sys
import sysconfig

from setuptools import setup


def version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def without_wheels() -> tuple[str, ...]:
    if sysconfig.get_config_var("Py_GIL_DISABLED") or sys.implementation.name != "cpython":
        return "pygraphviz", "safetensors"
    library, release = platform.libc_ver()
    is_musl_or_old_linux = sys.platform == "linux" and (library != "glibc" or version(release) < (2, 28))
    is_old_mac = sys.platform == "darwin" and version(platform.mac_ver()[0]) < (10, 16)  # 11 may call itself 10.16
    is_32_bit = sys.maxsize < 2**32
    if is_musl_or_old_linux or is_old_mac or is_32_bit:
        return ("pygraphviz",)
    return ()


settings = configparser.ConfigParser()
settings.read("setup.cfg", encoding="utf-8")
requirements = settings["options"]["install_requires"].strip().splitlines()
setup(install_requires=[line for line in requirements if not line.startswith(without_wheels())])
