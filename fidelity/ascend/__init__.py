"""Derives an NPU's rules for each operator from Ascend's sources, which it reads in place and never builds."""
