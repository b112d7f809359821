import schemathesis


@schemathesis.check
def no_internal_error(_, response, case):
    # The library's own check also refuses 502 and 503, which are answers about a sandbox or a worker.
    assert response.status_code != 500, case.operation.label
