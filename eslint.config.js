import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["*", "!web", "!tests"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "prefer-const": "error",
      eqeqeq: ["error", "smart"],
      // The frontend's other modules are internal.
      "no-restricted-imports": ["error", { patterns: [{ regex: "^(?!\\./|\\.\\./\\.\\./web/|node:|.*/scripts/(app|api)\\.js$)" }] }],
    },
  },
];
