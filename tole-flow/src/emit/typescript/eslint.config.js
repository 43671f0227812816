import eslint from "@eslint/js";
import tseslint from "typescript-eslint";

export default tseslint.config({ ignores: ["*.js", ".wrangler"] }, eslint.configs.recommended, {
  extends: [tseslint.configs.strictTypeChecked],
  languageOptions: { parserOptions: { project: "tsconfig*.json" } },
});
