/** @param {Sandbox} sandbox */
export const hasEnded = ({ state }) => ['deleted', 'expired', 'revoked', 'lost'].includes(state)
