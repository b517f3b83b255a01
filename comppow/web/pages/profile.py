"""Power through one kernel."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from dash.development.base_component import Component

from comppow.core.results.profile import ProfileSummary
from comppow.operations.browse.clocks import clocks_through
from comppow.operations.browse.jostling import Profiled
from comppow.present import profile as words
from comppow.store.item import Item
from comppow.store.profiles import read_profile
from comppow.store.results import get_result
from comppow.web import blocks, controls
from comppow.web.figures.profile import class_energy_figure, kernel_package, profile_figure
from comppow.web.figures.style import Figure
from comppow.web.page import Page, Parts, Request, href

STATES = {"ssp": "Steady power (SSP)", "sse": "Just warmed up (SSE)"}
UNITS = {"watts": "Watts", "normalised": "Normalised"}
LEGEND = (
    "Dots are the sensor's readings, placed at their time within the kernel, and are blurred by its window. "
    "Areas are the power with that blur undone. SSE is just after the warm-ups, before power has settled."
)

_read = lru_cache(maxsize=16)(read_profile)


def _controls(request: Request) -> Parts:
    item = request.item("profile")
    profile = _read(item)
    parts = [controls.item_picker("Profile", request, item.id, ["profile"])]
    if len(profile.kernels) > 1:
        names = {str(index): f"GPU {each.gpu}: {each.name}" for index, each in enumerate(profile.kernels)}
        parts.append(controls.dropdown("Kernel", "kernel", names, str(request.index("kernel", len(names)))))
    if (profile.bins["state"] == "sse").any():
        parts.append(controls.switch("State", "state", STATES, request))
    return [*parts, controls.switch("Scale", "units", UNITS, request)]


def _body(request: Request) -> Parts:
    item = request.item("profile")
    result = get_result(item, ProfileSummary)
    parts = blocks.summary(item)
    if len(result.kernels) > 1:
        parts += blocks.render([words.resolved_count(result)])
    parts += _kernel(request, item, result)
    if len(result.kernels) > 1:
        parts += [_classes(result), _all_kernels(result)]
    parts += blocks.render(words.remarks(result))
    if result.sources and not request.static:
        parts.append(
            blocks.link("Open the recording behind this profile", href("timeline", id=result.sources[0]))
        )
    return parts


def main_figure(request: Request) -> Figure:
    """Power and clock through the kernel that the URL names."""
    item = request.item("profile")
    profile = _read(item)
    index = request.index("kernel", len(profile.kernels))
    return profile_figure(
        profile,
        index,
        state=request.choice("state", list(STATES)),
        normalised=request.choice("units", list(UNITS)) == "normalised",
        clocks=clocks_through(request.store, item, index),
    )


def _kernel(request: Request, item: Item, result: ProfileSummary) -> Parts:
    index = request.index("kernel", len(result.kernels))
    kernel, profile = result.kernels[index], _read(item)
    parts = blocks.render(words.kernel_figures(result, kernel))
    if kernel.resolved or (profile.points["kernel"] == index).any():
        bins = profile.bins
        bins = bins[(bins["kernel"] == index) & (bins["state"] == request.choice("state", list(STATES)))]
        gpu, clocks = Profiled(item, index, kernel).gpu, clocks_through(request.store, item, index)
        drawing = kernel_package(gpu, kernel, bins, clocks, gpu.model or f"GPU {gpu.id}", kernel.duration_s)
        parts.append(
            blocks.card(
                kernel.name, blocks.wide_chart(main_figure(request)), blocks.package([drawing]), note=LEGEND
            )
        )
    return parts + blocks.render(words.components(kernel))


def _classes(result: ProfileSummary) -> Component:
    parts = blocks.render(words.classes(result.classes))
    if any(each.resolved for each in result.classes):
        parts.insert(0, blocks.chart(class_energy_figure(result.classes)))
    return blocks.card("Energy by class of kernel", *parts)


def _all_kernels(result: ProfileSummary) -> Component:
    """The table that the terminal gives, with every kernel and a link to each."""
    table = words.kernel_table(result.kernels)
    rows: list[list[Any]] = [
        [blocks.link(result.kernels[index].name, href("profile", id=result.id, kernel=index)), *figures]
        for index, (_, *figures) in enumerate(table.rows)
    ]
    return blocks.card("Kernels", *blocks.render([replace(table, rows=rows)]))


PAGE = Page(
    title="Profile",
    about="Power through one kernel, stitched from many runs: compute dies (XCD), I/O dies (IOD) and memory (HBM).",
    kinds=("profile",),
    hint="comppow profile gemm:8192x8192x10240\ncomppow import power.csv kernels.csv && comppow stitch latest",
    controls=_controls,
    body=_body,
    figure=main_figure,
)
