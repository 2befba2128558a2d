"""Fit attacks and score the candidates."""

from miaudit.attacks.stage import run_attacks
from miaudit.pipeline.script import stage_job
from miaudit.specs import AttackSpec

with stage_job(AttackSpec) as (call, specs):
    run_attacks(call.store, specs, call.device)
