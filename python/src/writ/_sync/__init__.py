# Code generated from _async/__init__.py by generate.py. DO NOT EDIT.
