import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target', 'fixtures', '.venvs'] },
  js.configs.recommended,
  { files: ['web-ui/assets/*.js'], languageOptions: { globals: globals.browser } },
  { files: ['tests/**/*.js', 'bench/*.js', 'target/wrappers/*.js'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
