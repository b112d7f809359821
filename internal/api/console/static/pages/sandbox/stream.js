// A command's output and input, by offsets, so that no byte is lost or repeated when a connection breaks.
import { lines, Problem, post } from '../../lib/api.js'
import { sleep } from '../../lib/timing.js'

const mostInput = 1 << 16

/** @param {unknown} error @returns {error is Problem} */
const mayPass = (error) => error instanceof Problem && (error.passing || error.code === 'sandbox_paused')

/** @param {Problem} problem @param {AbortSignal} signal */
const backOff = (problem, signal) => sleep(Math.max(problem.retryAfterSeconds, 1) * 1000, signal)

/**
 * @param {string} command its path @param {AbortSignal} signal @param {(data: Uint8Array) => Promise<void>} write @param {(status: string) => void} tell
 * @returns {Promise<{exit_code: number, step_ended?: boolean} | undefined>}
 */
export async function follow(command, signal, write, tell) {
  for (let offset = 0; !signal.aborted; ) {
    try {
      for await (const { started, output, exit } of lines(`${command}/output`, { signal, query: { offset } })) {
        if (exit) return exit
        if (started) tell('Connected. Shift+Tab leaves it.')
        if (!output) continue
        if (output.offset > offset) tell('Connected. Some earlier output was not kept.')
        const data = Uint8Array.from(atob(output.data), (c) => c.charCodeAt(0))
        offset = output.offset + data.length
        await write(data)
      }
      throw new Problem(0, {})
    } catch (error) {
      if (!mayPass(error)) throw error
      tell(error.code === 'sandbox_paused' ? 'The sandbox is paused.' : 'Reconnecting…')
      await backOff(error, signal)
    }
  }
  return undefined
}

/**
 * Returns a function that sends bytes in order, one call at a time.
 * @param {string} command its path @param {AbortSignal} signal @param {(error: unknown) => void} failed
 */
export function writer(command, signal, failed) {
  const newName = () => crypto.getRandomValues(new Uint32Array(4)).join('-')
  let [name, offset, unsent] = [newName(), 0, new Blob()]

  async function send() {
    while (unsent.size > 0 && !signal.aborted) {
      const body = unsent.slice(0, mostInput)
      try {
        await post(`${command}/input`, { signal, body: await body.arrayBuffer(), query: { writer: name, offset } })
        offset += body.size
        unsent = unsent.slice(body.size)
      } catch (error) {
        if (mayPass(error)) {
          await backOff(error, signal)
          continue
        }
        if (!signal.aborted) failed(error)
        ;[name, offset, unsent] = [newName(), 0, new Blob()]
      }
    }
  }

  /** @param {BlobPart} data */
  return (data) => {
    const wasIdle = unsent.size === 0
    unsent = new Blob([unsent, data])
    if (wasIdle) send()
  }
}
