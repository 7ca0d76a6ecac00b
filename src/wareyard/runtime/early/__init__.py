"""Imports what Ray's workers need once, while the driver reads the data, and forks them from that process.

Each worker would otherwise spend a second on the same imports, two at a time, after Ray has started.

    driver ── starts ──► template: imports, and then forks a copy for each request
    Ray ── starts ──► python WORKER ── hook: "run this for me" ──► the copy, which runs WORKER

The process that Ray started waits for its copy, and the death of either ends the other. If the template is
gone or refuses, that process runs the worker itself. Ray's two agents are started in the same way.
"""
