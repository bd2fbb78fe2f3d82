# Beam's local runner, on this machine. See docs/direct.md.
#
# Every key but `runner` is a Beam option. A file of your own needs only what it changes, `null` takes a
# setting away, and a flag on the command line overrides both.
runner: direct

# The threads that do the work; by default, one for each core. `--workers N` sets it too.
# direct_num_workers: 8

# An S3 server that is not Amazon's.
# s3_endpoint_url: http://localhost:8333
