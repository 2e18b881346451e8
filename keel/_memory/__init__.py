"""Reads memory snapshots, replays them under other allocator settings, and presents the results.

``keel memory`` is built on this package, and a dry run's answer shares its tables and its page.
"""
