import "./ui.css";

export { Button, CopyButton, Segmented } from "./Button";
export { Dialog } from "./Dialog";
export { Facts, Section, Text, CodeBlock, SearchField, Page } from "./content";
export { JsonTree } from "./JsonTree";
export { Empty, ErrorText, Failure, Loading, Boundary } from "./states";
export { Badge, KindIcon, kindName, Status, StatusIcon, toneOf, type Tone } from "./Status";
export { Ago, Elapsed } from "./time";
