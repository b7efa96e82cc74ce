"""`fuse`: runs a model's own code, but holds each batchnorm back to see what follows it.

fuse.py      marks the modules, and undoes that
entry.py     what a call of a marked module reaches first
fuser.py     decides, call by call, what joins the batchnorm that is held back
layers.py    the batchnorms and the no-ops that it knows
copies.py    the methods that it runs, made by source.py, liveness.py and rewrite.py
report.py    a dry run of the same through interpreter.py, for `fusion_report`
"""
