import anthropic
from asking import print_stream, refused

client = anthropic.Anthropic()

# Claude Code adds this query to its requests. This version of the SDK does so only when told.
for messages, query in (client.messages, None), (client.beta.messages, {"beta": "true"}):
    question = {"model": "small", "messages": [{"role": "user", "content": "Hello"}], "extra_query": query}
    print(messages.create(max_tokens=16, **question).content[0].text)
    print(messages.count_tokens(**question).input_tokens)
    with messages.stream(max_tokens=16, **question) as stream:
        print_stream(client, stream.text_stream)
print(client.models.list(limit=1).data[0].id)

refused(anthropic, lambda: client.files.list())
refused(anthropic, lambda: client.files.download("file_1"))
refused(anthropic, lambda: client.files.upload(file=("notes.txt", b"private")))
refused(anthropic, lambda: client.messages.batches.create(requests=[]))
refused(anthropic, lambda: client.organization.api_keys.list())
