"""Supports `python setup.py build_ext --inplace`, through scikit-build-core. pip uses pyproject.toml instead."""

from setuptools import setup

setup(cmake_source_dir=".", packages=[])
