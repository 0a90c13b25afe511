"""A worker process of a local batch job: Beam's own, tied to the launcher's life."""

import os

from deepsift.pipelines.workers import leave_with_launcher

if __name__ == "__main__":
    leave_with_launcher()
    from apache_beam.runners.worker import sdk_worker_main

    sdk_worker_main.main([])
    os._exit(0)  # everything is committed, and unloading the libraries takes a second
