// One process for all, since loading an SDK costs more than most tests.
import './lifecycle.mjs'
import './commands.mjs'
import './files.mjs'
import './network.mjs'
import './storage.mjs'
import './templates.mjs'
import './access.mjs'
import './interpreter.mjs'
