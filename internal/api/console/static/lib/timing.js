// Waiting and repeating, for no longer than a page lasts.

/** @param {number} milliseconds @param {AbortSignal} [signal] ends the wait early @returns {Promise<void>} */
export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds)
    signal?.addEventListener('abort', wake)
    function wake() {
      clearTimeout(timer)
      signal?.removeEventListener('abort', wake)
      resolve()
    }
  })
}

/**
 * Repeats a task while the tab is in view. The task may return how many seconds the server wants to be left alone.
 * @param {number} period @param {AbortSignal} signal @param {() => Promise<unknown>} task
 */
export async function repeat(period, signal, task, evenHidden = false) {
  for (let pause = period; ; ) {
    await sleep(pause, signal)
    if (signal.aborted) return
    const seconds = document.hidden && !evenHidden ? 0 : await task()
    pause = Math.max(period, typeof seconds === 'number' ? seconds * 1000 : 0)
  }
}

/** @param {() => unknown} task run once calls have stopped for a moment */
export function debounced(task, milliseconds = 250) {
  let timer = 0
  return () => {
    clearTimeout(timer)
    timer = window.setTimeout(task, milliseconds)
  }
}
