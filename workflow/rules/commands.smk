# The shell commands of the rules. Each starts a script, and gives it a job spec as standard input.

JOB_SPECS = launch.JOB_SPECS
SCRIPTS = Path(str(workflow.current_basedir)).parent / "scripts"
ARGUMENTS = "--log {log:q} {output:q} < {JOB_SPECS}/{wildcards.job}.json"
RUN = "{PYTHON} {SCRIPTS:q}/{rule}.py " + ARGUMENTS
TRAIN = "{PYTHON} {SCRIPTS:q}/{TRAINING_SCRIPT}.py " + ARGUMENTS
SCORE = "{PYTHON} {SCRIPTS:q}/score.py " + ARGUMENTS


wildcard_constraints:
    job=r"[\w.-]+",
    name=r"[\w.-]+",
