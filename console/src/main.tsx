import "./styles/base.css";

import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Gate } from "./accounts/Gate";
import { queries } from "./api/client";
import { App } from "./app/App";

createRoot(document.getElementById("root")!).render(
  <QueryClientProvider client={queries}>
    <Gate>
      <App />
    </Gate>
  </QueryClientProvider>,
);
