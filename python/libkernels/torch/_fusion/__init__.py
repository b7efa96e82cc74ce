"""`fuse`: runs a model's own code, but holds each batchnorm back to see what follows it.

fuse.py      marks the modules, and undoes that
entry.py     what a call of a marked module reaches first
rewrite.py   a copy of a method in which calls and adds go through a Fuser
fuser.py     decides, call by call, what joins the batchnorm that is held back
layers.py    the batchnorms and the no-ops that it knows
report.py    a dry run of the same, for `fusion_report`
"""
