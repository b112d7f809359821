// Not run by default: takes the picture that the README and the manual show.
import { it } from 'node:test'
import { region, sees, visit } from './harness.mjs'
import { tellStory } from './story.mjs'

export default () =>
  it('saves docs/images/timeline.png', async (t) => {
    const { run, refund } = await tellStory()
    const tab = await visit(t, `#/runs/${run}?step=${refund}&at=step:4`, { viewport: { width: 1360, height: 1100 } })
    await sees(tab, /Ledger verified: \d+ entries/)
    await sees(region(tab, 'What could it do'), 'In refund the customer')
    await tab.screenshot({ path: 'docs/images/timeline.png' })
  })
