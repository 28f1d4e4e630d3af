"""Finds processes by a variable in their environment, which they keep when they leave their parent and its group."""

import os

import psutil


def marked(name: str, value: str) -> list[psutil.Process]:
    """Every other live process that has it."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(name) == value and process.pid != os.getpid()
    ]
