import openai
from asking import print_stream, refused

# The SDK sends no request to an admin route without an admin key.
client = openai.OpenAI(admin_api_key="made-up")

question = {"model": "small", "input": "Hello"}
for responses in client.responses, client.beta.responses:
    print(responses.create(**question).output[0].content[0].text)
    print(responses.input_tokens.count(**question).input_tokens)
    print(responses.compact(**question).id)
    print_stream(client, (event.delta for event in responses.create(stream=True, **question)))

chat = {"model": "small", "messages": [{"role": "user", "content": "Hello"}]}
print(client.chat.completions.create(**chat).choices[0].message.content)
print_stream(client, (chunk.choices[0].delta.content for chunk in client.chat.completions.create(stream=True, **chat)))
print(client.embeddings.create(**question).data[0].embedding)
print(client.models.list().data[0].id)

refused(openai, lambda: client.files.list())
refused(openai, lambda: client.files.create(file=("notes.txt", b"private"), purpose="user_data"))
refused(openai, lambda: client.responses.retrieve("resp_1"))
refused(openai, lambda: client.chat.completions.list())
refused(openai, lambda: client.models.delete("small"))
refused(openai, lambda: client.admin.organization.admin_api_keys.list())
