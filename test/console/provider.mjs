// A real OpenID Connect provider, with its own sign-in and consent pages.
import Provider from 'oidc-provider'
import { listen } from './server.mjs'

export const client = { client_id: 'writ', client_secret: 'a secret for the tests alone' }

/** @param {string} redirect @param {Record<string, object>} accounts claims, by login */
export async function startProvider(redirect, accounts) {
  const { server, url, close } = await listen()
  const provider = new Provider(url, {
    clients: [{ ...client, redirect_uris: [redirect] }],
    claims: { openid: ['sub'], email: ['email', 'email_verified'], groups: ['groups'] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    cookies: { keys: ['a key for the tests alone'] },
    ttl: { AccessToken: 60, IdToken: 60, Grant: 600, Interaction: 600, Session: 600 },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  })
  // Its pages would load a font from elsewhere.
  provider.use(async (context, next) => {
    await next()
    if (typeof context.body === 'string') context.body = context.body.replace(/@import url\(.*?\);/, '')
  })
  server.on('request', provider.callback())
  return { url, close }
}
