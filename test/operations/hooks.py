import os

import schemathesis


@schemathesis.check
def no_internal_error(_, response, case):
    # The library's own check also refuses 502 and 503, which are answers about a sandbox or a worker.
    assert response.status_code != 500, case.operation.label


@schemathesis.hook
def before_call(_, case, kwargs):
    # It takes names from earlier answers, and would delete its own key or throttle its own tenant.
    for name, value in (case.path_parameters or {}).items():
        if value in (os.environ["OWN_KEY_ID"], "default"):
            case.path_parameters[name] = "another"
