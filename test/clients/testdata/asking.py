"""What the scripts for the two model APIs share."""


def print_stream(client, texts):
    """Prints a stream whose server holds back the rest until it hears that the first text came."""
    first = next(texts)
    client.models.retrieve("resume")
    print(first, *texts)


def refused(sdk, call):
    try:
        call()
    except sdk.PermissionDeniedError:
        return
    raise SystemExit(f"the call on line {call.__code__.co_firstlineno} was not refused")
