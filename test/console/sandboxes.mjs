import assert from 'node:assert/strict'
import { text } from 'node:stream/consumers'
import { afterEach, describe, it } from 'node:test'
import { audit, confirm, keys, press, reading, region, sees, startRun, visit, writ } from './harness.mjs'
import { eventually } from './server.mjs'

/** @param {import('./harness.mjs').Tab} tab */
async function openTerminal(tab) {
  await press(tab, 'Open terminal')
  await sees(tab, 'Connected')
  const screen = tab.locator('.xterm-rows')
  /** @param {string} line */
  async function enter(line) {
    await tab.getByLabel('Terminal input').focus()
    await tab.keyboard.insertText(line)
    await tab.keyboard.press('Enter')
  }
  return { screen, enter }
}

export default () =>
  describe('sandboxes', () => {
    afterEach(writ.deleteSandboxes)

    it('are found, paused, resumed, forked and deleted', async (t) => {
      const { sandbox } = await startRun({ metadata: { customer: 'Needle_100%' } })
      await startRun({ metadata: { customer: 'Needles100x' } })
      const tab = await visit(t, '#/sandboxes')
      await eventually(async () => (await tab.locator('tbody tr').count()) === 2)
      await tab.getByRole('searchbox').fill('needle_100%')
      await eventually(async () => (await tab.locator('tbody tr').count()) === 1)
      await tab.getByLabel('State').selectOption('paused')
      await sees(tab, 'No sandbox matches')
      await tab.getByLabel('State').selectOption('running')
      await tab.getByTitle(sandbox).click()

      await press(tab, 'Pause')
      await press(tab, 'Resume')
      await sees(region(tab, 'Executions'), 'Resumed by admin')
      await press(tab, 'Fork')
      await sees(region(tab, 'Executions'), 'Forked')
      const fork = tab.url().split('/').at(-1)
      assert.notEqual(fork, sandbox)
      await press(tab, 'Delete')
      await confirm(tab, 'Delete')
      assert.equal((await writ.send('GET', `/v1/sandboxes/${fork}`)).status, 404)

      const approver = await visit(t, `#/sandboxes/${sandbox}`, { key: keys.approver })
      await sees(approver, 'Resumed by admin')
      assert.equal(await approver.getByRole('button', { name: /terminal|Delete|Browse/ }).count(), 0)
    })

    it('have a terminal that loses and repeats nothing over a move, a pause, a broken connection and a reload', async (t) => {
      const { sandbox } = await startRun()
      const tab = await visit(t, `#/sandboxes/${sandbox}`)
      const { screen, enter } = await openTerminal(tab)
      await enter('kept=$((6*7)); clear; i=0; until [ -e /work/stop ]; do i=$((i+1)); printf "$i "; sleep 0.03; done; echo "end$i."')
      await sees(screen, '1 2 3')
      await press(tab, 'Move')
      await tab.getByRole('dialog').getByRole('combobox').selectOption('east')
      await confirm(tab, 'Move')
      await sees(region(tab, 'Executions'), 'Moved by admin')
      await tab.evaluate('stop()')
      await sees(tab, 'Reconnecting')
      await writ.call('PUT', `/v1/sandboxes/${sandbox}/files?path=/work/stop`, '')
      await sees(screen, /end\d+\./)
      const [, numbers, last] = /^(.*)end(\d+)\./.exec((await screen.innerText()).replace(/\s/g, '')) ?? []
      assert.equal(numbers, Array.from({ length: Number(last) }, (_, i) => i + 1).join(''))

      await press(tab, 'Pause')
      await press(tab, 'Resume')
      await sees(region(tab, 'Executions'), 'Resumed by admin')

      // The server takes this input, and its answer is lost.
      await tab.route(/\/input\?/, (route) => route.fetch().then(() => route.abort()), { times: 1 })
      await enter('echo "once$kept"')
      await sees(screen, /^once42\s*$/)
      await tab.reload()
      await sees(tab, 'Connected')
      await enter(String.raw`printf '\e[38;2;255;136;0m%s\e[m\n' "still$kept"`)
      await sees(screen, 'still42')
      assert.equal(await screen.getByText('still42').evaluate((span) => getComputedStyle(span).color), 'rgb(255, 136, 0)')

      await audit(tab, 'terminal')
      await enter(`until [ $(stty size | cut -d' ' -f2) -gt 100 ]; do sleep 0.1; done; echo "wide$kept"`)
      await sees(screen, 'wide42')
      await sees(screen, 'still42')
      await tab.keyboard.press('Shift+Tab')
      assert.equal(await tab.locator('.xterm :focus').count(), 0)
      await press(tab, 'End')
      await sees(tab, 'The shell has ended')
    })

    it("give a terminal a step's capabilities, and no way to open a link or write the clipboard", async (t) => {
      const { sandbox, open, post } = await startRun()
      const step = await open('debug', [reading])
      const tab = await visit(t, `#/sandboxes/${sandbox}`)
      await tab.context().grantPermissions(['clipboard-read', 'clipboard-write'])
      await tab.evaluate(() => navigator.clipboard.writeText('mine'))
      tab.on('dialog', (dialog) => tab.faults.push(dialog.message()) && dialog.dismiss())
      await tab.getByLabel("The terminal's capabilities").selectOption({ label: 'In step debug' })
      const { screen, enter } = await openTerminal(tab)
      await enter(
        String.raw`clear; printf '\e]8;;${writ.url}/healthz\aclickme\e]8;;\a\n\e]52;c;dGhlaXJz\a\e]0;theirs\a'; curl -so /dev/null -w 'got%{http_code}\n' billing.internal/invoices/1`,
      )
      await sees(screen, 'got200')
      const box = await eventually(() => screen.getByText(/^clickme/).boundingBox())
      await tab.mouse.move(box.x + 5, box.y + 5)
      await tab.mouse.move(box.x + 20, box.y + 5)
      await tab.mouse.click(box.x + 20, box.y + 5, { delay: 100 })
      assert.equal(await tab.evaluate(() => navigator.clipboard.readText()), 'mine')
      assert.doesNotMatch(await tab.title(), /theirs/)
      await post(`/v1/steps/${step}/close`)
      await sees(tab, 'Its step has ended')
    })

    it('have their files browsed, read, uploaded, downloaded and deleted', async (t) => {
      const { sandbox, sh } = await startRun()
      await sh('cd /work; mkdir out; seq 100000 >out/long.txt; head -c 9 /dev/zero >out/binary; ln -s out link')
      const tab = await visit(t, `#/sandboxes/${sandbox}`)
      const files = region(tab, 'Files')
      await press(files, 'Browse')
      await press(files, 'link')
      for (const [name, words] of [
        ['long.txt', 'Only the first 64 kB'],
        ['binary', 'This is not text'],
      ]) {
        await press(files, name)
        await sees(tab, words)
        await press(tab, 'Close')
      }
      await tab.getByLabel('File to upload').setInputFiles({ name: 'a b&c.txt', mimeType: 'text/plain', buffer: Buffer.from('hello') })
      await confirm(tab, 'Upload')
      const row = files.getByRole('row', { name: 'a b&c.txt' })
      const [saved] = await Promise.all([tab.waitForEvent('download'), press(row, 'Download')])
      assert.equal(await text(await saved.createReadStream()), 'hello')
      await audit(tab, 'files')
      await press(row, 'Delete')
      await confirm(tab, 'Delete')
      assert.equal((await sh('ls /work/out')).stdout, 'binary\nlong.txt\n')
      await files.getByLabel('Directory').fill('/work/none')
      await press(files, 'Browse')
      await files.getByRole('alert').waitFor()
    })
  })
