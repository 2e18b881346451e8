"""public_names.txt lists what programs may rely on. A release may add lines and parameters, and may drop none."""

import argparse
import inspect
from pathlib import Path

import pytest
import torch

import keel
import torch_keel
from keel._cli import check_driver, gpus, info, memory, run

MODULES = {"torch.keel": torch.keel} | {f"torch.keel.{n}": getattr(torch.keel, n) for n in torch.keel._SUBMODULES}

# CUDA's own names for these start with an underscore.
UNDERSCORED = ("_dump_snapshot", "_record_memory_history", "_set_allocator_settings", "_snapshot")


def parameters_of(function):
    return [p for p in inspect.signature(function).parameters.values() if p.name != "self"]


def describe(name, value):
    if inspect.isroutine(value) or (inspect.isclass(value) and value.__module__.startswith("torch_keel")):
        yield f"{name}({', '.join(str(p.replace(annotation=p.empty)) for p in parameters_of(value))})"
    else:
        yield name
    if inspect.isclass(value) and value.__module__.startswith("torch_keel"):
        for member in sorted(member for member in vars(value) if not member.startswith("_")):
            yield from describe(f"{name}.{member}", getattr(value, member))


def python_names():
    for name in keel.__all__:
        yield from describe(f"keel.{name}", getattr(keel, name))
    for prefix, module in MODULES.items():
        for name in sorted((*module.__all__, *UNDERSCORED * (module is torch.keel.memory))):
            value = getattr(module, name)
            repeats = module is not torch.keel and name in torch.keel.__all__
            yield from [f"{prefix}.{name}"] if repeats else describe(f"{prefix}.{name}", value)


def commands():
    parsers = argparse.ArgumentParser().add_subparsers()
    for command in (info, run, memory, check_driver, gpus):
        command.add_command(parsers.add_parser)
    for name, parser in parsers.choices.items():
        yield " ".join(["keel", name, *(flag for action in parser._actions[1:] for flag in action.option_strings)])


def test_the_public_names_are_the_listed_ones():
    listed = Path(__file__).with_name("public_names.txt").read_text().splitlines()
    assert [*python_names(), *commands()] == listed


def test_the_package_itself_offers_no_names():
    assert [name for name in vars(torch_keel) if not name.startswith("_")] == []


@pytest.mark.parametrize("name", sorted(set(torch.keel.__all__) & set(torch.cuda.__all__)))
def test_a_counterpart_takes_cudas_arguments_in_cudas_order(name):
    ours, theirs = getattr(torch.keel, name), getattr(torch.cuda, name)
    assert callable(ours) == callable(theirs)
    if callable(ours):
        wanted = [p.name for p in parameters_of(theirs) if p.kind is p.POSITIONAL_OR_KEYWORD]
        if "annotation_config" in wanted:
            # PyTorch put it before check_input_liveness, whose place is pinned here. Keel refuses both if they are set.
            wanted.append(wanted.pop(wanted.index("annotation_config")))
        assert [p.name for p in parameters_of(ours)][: len(wanted)] == wanted


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.keel.Event(external=True),
        lambda: torch.keel.graph(torch.keel.Graph(), enable_annotations=True),
        lambda: torch.keel.memory._record_memory_history(compile_context=True),
        lambda: torch.keel.memory._snapshot(augment_with_fx_traces=True),
    ],
)
def test_an_argument_of_cudas_that_keel_cannot_honour_is_named(call):
    with pytest.raises(NotImplementedError, match=r"Keel does not support \w+=True"):
        call()
